# docs/runbook.md has an entry for each alert, and alerts.test.yml a test.
groups:
  - name: tapewise-service
    rules:
      - alert: TapewiseDown
        expr: up{job="tapewise"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: 'The daemon does not answer.'
          runbook: docs/runbook.md#tapewisedown

      - alert: TapewiseRestarting
        expr: changes(process_start_time_seconds{job="tapewise"}[15m]) >= 3
        labels: {severity: critical}
        annotations:
          summary: 'The daemon has started {{ $value }} times in 15 minutes.'
          runbook: docs/runbook.md#tapewiserestarting

      - alert: TapewiseNotReady
        expr: tapewise_ready == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'The daemon cannot rely on its view of the market or the account.'
          runbook: docs/runbook.md#tapewisenotready

      - alert: TapewiseTrouble
        expr: tapewise_troubles > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: 'The model, the data or the rules of the venue keep the daemon from trading.'
          runbook: docs/runbook.md#tapewisetrouble

      - alert: TapewiseStrategyFailed
        expr: tapewise_state{state="failed"} == 1
        labels: {severity: critical}
        annotations:
          summary: 'The strategy has raised an error, and trading is paused.'
          runbook: docs/runbook.md#tapewisestrategyfailed

      - alert: TapewiseStrategyStopped
        expr: tapewise_strategy_state{state=~"failed|reduce_only"} == 1 and on (instance) tapewise_state{state="running"} == 1
        labels: {severity: critical}
        annotations:
          summary: 'The strategy {{ $labels.strategy }} is {{ $labels.state }}, while the others trade on.'
          runbook: docs/runbook.md#tapewisestrategystopped

      - alert: TapewiseStrategyBehind
        expr: tapewise_strategy_backlog_events > 1000
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: 'The strategy is {{ $value }} events behind the market.'
          runbook: docs/runbook.md#tapewisestrategybehind

      - alert: TapewiseLoopLagging
        expr: histogram_quantile(0.99, rate(tapewise_loop_lag_seconds_bucket[5m])) > 0.25
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'The event loop runs {{ $value | humanizeDuration }} late.'
          runbook: docs/runbook.md#tapewiselooplagging

      - alert: TapewiseJournalLarge
        expr: tapewise_journal_size_bytes > 5e9
        labels: {severity: warning}
        annotations:
          summary: 'The journal takes {{ $value | humanize }}B.'
          runbook: docs/runbook.md#tapewisejournallarge

      - alert: TapewiseWebhookFailing
        expr: increase(tapewise_webhook_failures_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: 'An alarm could not be delivered.'
          runbook: docs/runbook.md#tapewisewebhookfailing

  - name: tapewise-feed
    rules:
      - alert: TapewiseFeedDown
        expr: tapewise_feed_connected == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: 'The feed is not connected.'
          runbook: docs/runbook.md#tapewisefeeddown

      - alert: TapewiseFeedStale
        expr: tapewise_feed_age_seconds > 60
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.symbol }} has had no trade for {{ $value | humanizeDuration }}.'
          runbook: docs/runbook.md#tapewisefeedstale

      - alert: TapewiseFeedLagging
        expr: tapewise_feed_lag_seconds > 2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'Trades come {{ $value | humanizeDuration }} late.'
          runbook: docs/runbook.md#tapewisefeedlagging

      - alert: TapewiseFeedGap
        expr: increase(tapewise_feed_gaps_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: 'Trades were missed, and could not be refilled.'
          runbook: docs/runbook.md#tapewisefeedgap

  - name: tapewise-account
    rules:
      - alert: TapewiseHalted
        expr: tapewise_risk_state{state="halted"} == 1
        labels: {severity: critical}
        annotations:
          summary: 'Trading is halted.'
          runbook: docs/runbook.md#tapewisehalted

      - alert: TapewiseLossLimit
        expr: tapewise_risk_state{state="reduce_only"} == 1
        labels: {severity: critical}
        annotations:
          summary: 'A loss limit was passed, so orders may only reduce.'
          runbook: docs/runbook.md#tapewiselosslimit

      - alert: TapewiseLiquidated
        expr: increase(tapewise_liquidations_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: 'The account was liquidated.'
          runbook: docs/runbook.md#tapewiseliquidated

      - alert: TapewiseMarginCall
        expr: increase(tapewise_margin_calls_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: 'The venue has called for margin.'
          runbook: docs/runbook.md#tapewisemargincall

      - alert: TapewiseDrawdown
        expr: tapewise_drawdown_ratio > 0.03
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'Equity is {{ $value | humanizePercentage }} below its peak.'
          runbook: docs/runbook.md#tapewisedrawdown

      - alert: TapewiseMarginHigh
        expr: tapewise_margin_use_ratio > 0.8
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: 'Margin takes {{ $value | humanizePercentage }} of equity.'
          runbook: docs/runbook.md#tapewisemarginhigh

      - alert: TapewiseOrdersRejected
        expr: >-
          sum without (reason) (rate(tapewise_rejects_total{reason!="paused"}[10m]))
          / rate(tapewise_orders_total[10m]) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value | humanizePercentage }} of orders are rejected.'
          runbook: docs/runbook.md#tapewiseordersrejected

      - alert: TapewiseFlattenStuck
        expr: tapewise_state{state="flattening"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: 'The account is still not flat.'
          runbook: docs/runbook.md#tapewiseflattenstuck

      - alert: TapewisePausedWithPosition
        expr: tapewise_position != 0 and on (job, instance) tapewise_state{state="paused"} == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: 'Nothing manages the position of {{ $value }} {{ $labels.symbol }}.'
          runbook: docs/runbook.md#tapewisepausedwithposition

      - alert: TapewiseAccountInDoubt
        expr: tapewise_in_doubt == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: 'The journal and the venue may disagree.'
          runbook: docs/runbook.md#tapewiseaccountindoubt

      - alert: TapewiseNotReconciling
        expr: tapewise_reconciliation_age_seconds > 120
        labels: {severity: critical}
        annotations:
          summary: 'The last reconciliation was {{ $value | humanizeDuration }} ago.'
          runbook: docs/runbook.md#tapewisenotreconciling

      - alert: TapewiseForeignOrders
        expr: tapewise_foreign_orders > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: 'The account has {{ $value }} working orders that are not ours.'
          runbook: docs/runbook.md#tapewiseforeignorders

  - name: tapewise-model
    rules:
      - alert: TapewiseTwinCostGap
        expr: tapewise_twin_cost_gap_ratio > 0.0003
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: 'Live trading costs {{ $value | humanizePercentage }} more than in the twin.'
          runbook: docs/runbook.md#tapewisetwincostgap

      - alert: TapewiseTwinLatencyGap
        expr: >-
          tapewise_twin_latency_seconds{venue="live"}
          - ignoring (venue) tapewise_twin_latency_seconds{venue="twin"} > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: 'Orders take {{ $value | humanizeDuration }} longer than training assumed.'
          runbook: docs/runbook.md#tapewisetwinlatencygap

      - alert: TapewiseObservationDrift
        expr: max without (feature) (tapewise_observation_drift) > 2
        for: 60m
        labels: {severity: warning}
        annotations:
          summary: 'The market is {{ $value | printf "%.1f" }} standard deviations from that of training.'
          runbook: docs/runbook.md#tapewiseobservationdrift
