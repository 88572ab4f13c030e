from archive_restore.runtime.executor import Executor as Session  # TEMP-ALIAS  # noqa: F401
