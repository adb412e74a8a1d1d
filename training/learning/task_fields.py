"""A recipe's fields that choose and shape its task. No imports: `--help` loads this."""

TASK_FIELDS = (
    "task",
    "decide_on",
    "quote_size",
    "inventory_penalty",
    "requote_ticks",
    "quantity",
    "within",
    "long_only",
    "max_leverage",
    "no_trade_band",
    "shared",
    "stop_loss_pct",
)
