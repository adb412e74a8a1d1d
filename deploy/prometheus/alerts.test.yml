# promtool test rules alerts.test.yml
# Each alert must fire for the instance `bad`, no earlier than it should, and never for `good`.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: TapewiseDown
    interval: 1m
    input_series:
      - {series: 'up{job="tapewise", instance="bad"}', values: 0x90}
      - {series: 'up{job="tapewise", instance="good"}', values: 1x90}
    promql_expr_test:
      - expr: &firing count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 0m
      - expr: *firing
        eval_time: 1m
        exp_samples: [{labels: '{alertname="TapewiseDown", instance="bad"}', value: 1}]

  - name: TapewiseRestarting
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{job="tapewise", instance="bad"}', values: 1 2 3 4x9}
      - {series: 'process_start_time_seconds{job="tapewise", instance="good"}', values: 1 2 3 3x9}
    promql_expr_test:
      - {expr: *firing, eval_time: 2m}
      - expr: *firing
        eval_time: 3m
        exp_samples: [{labels: '{alertname="TapewiseRestarting", instance="bad"}', value: 1}]

  - name: TapewiseNotReady
    interval: 1m
    input_series:
      - {series: 'tapewise_ready{instance="bad"}', values: 0x90}
      - {series: 'tapewise_ready{instance="good"}', values: 1x90}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m}
      - expr: *firing
        eval_time: 10m
        exp_samples: [{labels: '{alertname="TapewiseNotReady", instance="bad"}', value: 1}]

  - name: TapewiseTrouble
    interval: 1m
    input_series:
      - {series: 'tapewise_troubles{instance="bad"}', values: 1x9}
      - {series: 'tapewise_troubles{instance="good"}', values: 1 0x9}
    promql_expr_test:
      - {expr: *firing, eval_time: 0m}
      - expr: *firing
        eval_time: 1m
        exp_samples: [{labels: '{alertname="TapewiseTrouble", instance="bad"}', value: 1}]

  - name: TapewiseStrategyFailed
    interval: 1m
    input_series:
      - {series: 'tapewise_state{state="failed", instance="bad"}', values: 0 1}
      - {series: 'tapewise_state{state="failed", instance="good"}', values: 0 0}
    promql_expr_test:
      - {expr: *firing, eval_time: 0m}
      - expr: *firing
        eval_time: 1m
        exp_samples: [{labels: '{alertname="TapewiseStrategyFailed", instance="bad"}', value: 1}]

  - name: TapewiseStrategyStopped
    interval: 1m
    input_series:
      - {series: 'tapewise_state{state="running", instance="bad"}', values: 1 1}
      - {series: 'tapewise_strategy_state{state="failed", strategy="a", instance="bad"}', values: 0 1}
      - {series: 'tapewise_state{state="running", instance="good"}', values: 1 1}
      - {series: 'tapewise_strategy_state{state="paused", strategy="a", instance="good"}', values: 0 1}
    promql_expr_test:
      - {expr: *firing, eval_time: 0m}
      - expr: *firing
        eval_time: 1m
        exp_samples: [{labels: '{alertname="TapewiseStrategyStopped", instance="bad"}', value: 1}]

  - name: TapewiseStrategyBehind
    interval: 1m
    input_series:
      - {series: 'tapewise_strategy_backlog_events{instance="bad"}', values: 1100x90}
      - {series: 'tapewise_strategy_backlog_events{instance="good"}', values: 900x90}
    promql_expr_test:
      - {expr: *firing, eval_time: 1m}
      - expr: *firing
        eval_time: 2m
        exp_samples: [{labels: '{alertname="TapewiseStrategyBehind", instance="bad"}', value: 1}]

  - name: TapewiseLoopLagging
    interval: 1m
    input_series:
      - {series: 'tapewise_loop_lag_seconds_bucket{le="0.25", instance="bad"}', values: 0+90x9}
      - {series: 'tapewise_loop_lag_seconds_bucket{le="0.5", instance="bad"}', values: 0+100x9}
      - {series: 'tapewise_loop_lag_seconds_bucket{le="+Inf", instance="bad"}', values: 0+100x9}
      - {series: 'tapewise_loop_lag_seconds_bucket{le="0.25", instance="good"}', values: 0+100x9}
      - {series: 'tapewise_loop_lag_seconds_bucket{le="0.5", instance="good"}', values: 0+100x9}
      - {series: 'tapewise_loop_lag_seconds_bucket{le="+Inf", instance="good"}', values: 0+100x9}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m}
      - expr: *firing
        eval_time: 6m
        exp_samples: [{labels: '{alertname="TapewiseLoopLagging", instance="bad"}', value: 1}]

  - name: TapewiseJournalLarge
    interval: 1m
    input_series:
      - {series: 'tapewise_journal_size_bytes{instance="bad"}', values: 4e9 6e9}
      - {series: 'tapewise_journal_size_bytes{instance="good"}', values: 4e9 4e9}
    promql_expr_test:
      - {expr: *firing, eval_time: 0m}
      - expr: *firing
        eval_time: 1m
        exp_samples: [{labels: '{alertname="TapewiseJournalLarge", instance="bad"}', value: 1}]

  - name: TapewiseWebhookFailing
    interval: 1m
    input_series:
      - {series: 'tapewise_webhook_failures_total{instance="bad"}', values: 2 2 3}
      - {series: 'tapewise_webhook_failures_total{instance="good"}', values: 2 2 2}
    promql_expr_test:
      - {expr: *firing, eval_time: 1m}
      - expr: *firing
        eval_time: 2m
        exp_samples: [{labels: '{alertname="TapewiseWebhookFailing", instance="bad"}', value: 1}]

  - name: TapewiseFeedDown
    interval: 1m
    input_series:
      - {series: 'tapewise_feed_connected{instance="bad"}', values: 0x90}
      - {series: 'tapewise_feed_connected{instance="good"}', values: 0 1 0}
    promql_expr_test:
      - {expr: *firing, eval_time: 0m}
      - expr: *firing
        eval_time: 1m
        exp_samples: [{labels: '{alertname="TapewiseFeedDown", instance="bad"}', value: 1}]

  - name: TapewiseFeedStale
    interval: 1m
    input_series:
      - {series: 'tapewise_feed_age_seconds{symbol="BTC", instance="bad"}', values: 70+60x9}
      - {series: 'tapewise_feed_age_seconds{symbol="BTC", instance="good"}', values: 50x90}
    promql_expr_test:
      - {expr: *firing, eval_time: 0m}
      - expr: *firing
        eval_time: 1m
        exp_samples: [{labels: '{alertname="TapewiseFeedStale", instance="bad"}', value: 1}]

  - name: TapewiseFeedLagging
    interval: 1m
    input_series:
      - {series: 'tapewise_feed_lag_seconds{instance="bad"}', values: 2.5x90}
      - {series: 'tapewise_feed_lag_seconds{instance="good"}', values: 1.5x90}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m}
      - expr: *firing
        eval_time: 5m
        exp_samples: [{labels: '{alertname="TapewiseFeedLagging", instance="bad"}', value: 1}]

  - name: TapewiseFeedGap
    interval: 1m
    input_series:
      - {series: 'tapewise_feed_gaps_total{instance="bad"}', values: 2 2 3}
      - {series: 'tapewise_feed_gaps_total{instance="good"}', values: 2 2 0}
    promql_expr_test:
      - {expr: *firing, eval_time: 1m}
      - expr: *firing
        eval_time: 2m
        exp_samples: [{labels: '{alertname="TapewiseFeedGap", instance="bad"}', value: 1}]

  - name: TapewiseHalted
    interval: 1m
    input_series:
      - {series: 'tapewise_risk_state{state="halted", instance="bad"}', values: 0 1}
      - {series: 'tapewise_risk_state{state="halted", instance="good"}', values: 0 0}
    promql_expr_test:
      - {expr: *firing, eval_time: 0m}
      - expr: *firing
        eval_time: 1m
        exp_samples: [{labels: '{alertname="TapewiseHalted", instance="bad"}', value: 1}]

  - name: TapewiseLossLimit
    interval: 1m
    input_series:
      - {series: 'tapewise_risk_state{state="reduce_only", instance="bad"}', values: 0 1}
      - {series: 'tapewise_risk_state{state="reduce_only", instance="good"}', values: 0 0}
    promql_expr_test:
      - {expr: *firing, eval_time: 0m}
      - expr: *firing
        eval_time: 1m
        exp_samples: [{labels: '{alertname="TapewiseLossLimit", instance="bad"}', value: 1}]

  - name: TapewiseLiquidated
    interval: 1m
    input_series:
      - {series: 'tapewise_liquidations_total{instance="bad"}', values: 0 0 1}
      - {series: 'tapewise_liquidations_total{instance="good"}', values: 1 1 1}
    promql_expr_test:
      - {expr: *firing, eval_time: 1m}
      - expr: *firing
        eval_time: 2m
        exp_samples: [{labels: '{alertname="TapewiseLiquidated", instance="bad"}', value: 1}]

  - name: TapewiseMarginCall
    interval: 1m
    input_series:
      - {series: 'tapewise_margin_calls_total{instance="bad"}', values: 0 0 1}
      - {series: 'tapewise_margin_calls_total{instance="good"}', values: 1 1 1}
    promql_expr_test:
      - {expr: *firing, eval_time: 1m}
      - expr: *firing
        eval_time: 2m
        exp_samples: [{labels: '{alertname="TapewiseMarginCall", instance="bad"}', value: 1}]

  - name: TapewiseDrawdown
    interval: 1m
    input_series:
      - {series: 'tapewise_drawdown_ratio{instance="bad"}', values: 0.035x90}
      - {series: 'tapewise_drawdown_ratio{instance="good"}', values: 0.025x90}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m}
      - expr: *firing
        eval_time: 5m
        exp_samples: [{labels: '{alertname="TapewiseDrawdown", instance="bad"}', value: 1}]

  - name: TapewiseMarginHigh
    interval: 1m
    input_series:
      - {series: 'tapewise_margin_use_ratio{instance="bad"}', values: 0.85x90}
      - {series: 'tapewise_margin_use_ratio{instance="good"}', values: 0.75x90}
    promql_expr_test:
      - {expr: *firing, eval_time: 1m}
      - expr: *firing
        eval_time: 2m
        exp_samples: [{labels: '{alertname="TapewiseMarginHigh", instance="bad"}', value: 1}]

  - name: TapewiseOrdersRejected
    interval: 1m
    input_series:
      - {series: 'tapewise_orders_total{instance="bad"}', values: 0+10x20}
      - {series: 'tapewise_rejects_total{reason="lot_size", instance="bad"}', values: 0+3x20}
      - {series: 'tapewise_rejects_total{reason="stale_data", instance="bad"}', values: 0+3x20}
      - {series: 'tapewise_rejects_total{reason="paused", instance="bad"}', values: 0x20}
      - {series: 'tapewise_orders_total{instance="good"}', values: 0+10x20}
      - {series: 'tapewise_rejects_total{reason="lot_size", instance="good"}', values: 0+2x20}
      - {series: 'tapewise_rejects_total{reason="stale_data", instance="good"}', values: 0+2x20}
      - {series: 'tapewise_rejects_total{reason="paused", instance="good"}', values: 0+6x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m}
      - expr: *firing
        eval_time: 11m
        exp_samples: [{labels: '{alertname="TapewiseOrdersRejected", instance="bad"}', value: 1}]

  - name: TapewiseFlattenStuck
    interval: 1m
    input_series:
      - {series: 'tapewise_state{state="flattening", instance="bad"}', values: 1x90}
      - {series: 'tapewise_state{state="flattening", instance="good"}', values: 1 1 0}
    promql_expr_test:
      - {expr: *firing, eval_time: 1m}
      - expr: *firing
        eval_time: 2m
        exp_samples: [{labels: '{alertname="TapewiseFlattenStuck", instance="bad"}', value: 1}]

  - name: TapewisePausedWithPosition
    interval: 1m
    input_series:
      - {series: 'tapewise_state{state="paused", instance="bad"}', values: 1x90}
      - {series: 'tapewise_position{symbol="BTC", instance="bad"}', values: -0.1x90}
      - {series: 'tapewise_state{state="paused", instance="good"}', values: 1x90}
      - {series: 'tapewise_position{symbol="BTC", instance="good"}', values: 0x90}
    promql_expr_test:
      - {expr: *firing, eval_time: 29m}
      - expr: *firing
        eval_time: 30m
        exp_samples: [{labels: '{alertname="TapewisePausedWithPosition", instance="bad"}', value: 1}]

  - name: TapewiseAccountInDoubt
    interval: 1m
    input_series:
      - {series: 'tapewise_in_doubt{instance="bad"}', values: 1x90}
      - {series: 'tapewise_in_doubt{instance="good"}', values: 1 1 0}
    promql_expr_test:
      - {expr: *firing, eval_time: 1m}
      - expr: *firing
        eval_time: 2m
        exp_samples: [{labels: '{alertname="TapewiseAccountInDoubt", instance="bad"}', value: 1}]

  - name: TapewiseNotReconciling
    interval: 1m
    input_series:
      - {series: 'tapewise_reconciliation_age_seconds{instance="bad"}', values: 70 130}
      - {series: 'tapewise_reconciliation_age_seconds{instance="good"}', values: 50 110}
    promql_expr_test:
      - {expr: *firing, eval_time: 0m}
      - expr: *firing
        eval_time: 1m
        exp_samples: [{labels: '{alertname="TapewiseNotReconciling", instance="bad"}', value: 1}]

  - name: TapewiseForeignOrders
    interval: 1m
    input_series:
      - {series: 'tapewise_foreign_orders{instance="bad"}', values: 1x90}
      - {series: 'tapewise_foreign_orders{instance="good"}', values: 0x90}
    promql_expr_test:
      - {expr: *firing, eval_time: 0m}
      - expr: *firing
        eval_time: 1m
        exp_samples: [{labels: '{alertname="TapewiseForeignOrders", instance="bad"}', value: 1}]

  - name: TapewiseTwinCostGap
    interval: 1m
    input_series:
      - {series: 'tapewise_twin_cost_gap_ratio{instance="bad"}', values: 0.0004x90}
      - {series: 'tapewise_twin_cost_gap_ratio{instance="good"}', values: -0.0004x90}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m}
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="TapewiseTwinCostGap", instance="bad"}', value: 1}]

  - name: TapewiseTwinLatencyGap
    interval: 1m
    input_series:
      - {series: 'tapewise_twin_latency_seconds{venue="live", instance="bad"}', values: 0.08x90}
      - {series: 'tapewise_twin_latency_seconds{venue="twin", instance="bad"}', values: 0.005x90}
      - {series: 'tapewise_twin_latency_seconds{venue="live", instance="good"}', values: 0.08x90}
      - {series: 'tapewise_twin_latency_seconds{venue="twin", instance="good"}', values: 0.07x90}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m}
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="TapewiseTwinLatencyGap", instance="bad"}', value: 1}]

  - name: TapewiseObservationDrift
    interval: 1m
    input_series:
      - {series: 'tapewise_observation_drift{feature="a", instance="bad"}', values: 2.5x90}
      - {series: 'tapewise_observation_drift{feature="b", instance="bad"}', values: 0.1x90}
      - {series: 'tapewise_observation_drift{feature="a", instance="good"}', values: 1.5x90}
      - {series: 'tapewise_observation_drift{feature="b", instance="good"}', values: 1.5x90}
    promql_expr_test:
      - {expr: *firing, eval_time: 59m}
      - expr: *firing
        eval_time: 60m
        exp_samples: [{labels: '{alertname="TapewiseObservationDrift", instance="bad"}', value: 1}]
