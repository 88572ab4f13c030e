# ray job submit --runtime-env deploy/runtime-env.yaml ...
# Ray shows a job's environment to everyone who may list jobs, so no credential belongs here: give them to the nodes.
env_vars:
  # The share of a GPU that each encoder actor takes. Stating it also lets a job ask a cluster without a GPU for one.
  ARCHIVE_RESTORE_GPU_SHARE: "0.5"
  AWS_MAX_ATTEMPTS: "10"
  # Ray's own default retries for ever a task that its memory monitor kills.
  RAY_task_oom_retries: "4"
