site_name: tapewise
site_dir: build/site
strict: true
use_directory_urls: false
hooks: [scripts/docs_hook.py]
theme: {name: readthedocs, highlightjs: false, titles_only: true}
markdown_extensions: [{toc: {permalink: true}}]
validation: {omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn}

nav:
  - Start:
      - tapewise: index.md
      - Tutorial: tutorial.md
      - Coming from flox: flox.md
      - Upgrading: upgrading.md
  - Get data:
      - Market data: data.md
      - Candles: candles.md
      - Stocks: stocks.md
  - Train:
      - Features and rewards: features.md
      - Training: training.md
      - Tuning and clusters: tuning.md
      - Your own model: models.md
  - Choose a task:
      - Quoting: quoting.md
      - Working a large order: execution.md
      - Portfolios: portfolio.md
  - Judge:
      - Judging: judging.md
      - The simulator: simulator.md
  - Trade:
      - Going live: live.md
      - Stops: stops.md
      - The local exchange: serve.md
      - Several strategies and challengers: strategies.md
  - Keep it running:
      - The console: console.md
      - Operating a daemon: operating.md
      - Deploying: deploy.md
      - Runbook: runbook.md
  - Reference:
      - Commands: commands.md
      - Configuration: config.md
      - Python API: api.md
      - The envs: envs.md
      - File formats: formats.md
  - Inside:
      - Architecture: architecture.md
      - Performance: performance.md
