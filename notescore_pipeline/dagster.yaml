# Dagster's settings. A home gets its own copy, dagster/dagster.yaml, which notescore never overwrites.
telemetry:
  enabled: false
nux:
  enabled: false
concurrency:
  runs:
    max_concurrent_runs: 1 # a run uses every core; with GPUs, set this to their number
compute_logs: # steps log through Dagster; capturing their terminal too would only garble progress bars
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
retention:
  sensor:
    purge_after_days: 7
