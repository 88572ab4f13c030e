"""How a worker's process is tuned, on this machine and on Ray alike."""

# At the default, looking for cycles takes a third of importing torch, and rereads every scan's record many times.
GC_THRESHOLD = 200_000

# One thread a worker: the cores are shared out by task, and sums come out the same on any machine size.
_ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "VIPS_CONCURRENCY": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
}
# Or glibc hands each array of a few megabytes back to the kernel, and the next one is faulted in afresh.
_KEEP_FREED_MEMORY = {
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(256 * 2**20),
}
WORKER_ENVIRONMENT = _ONE_THREAD | _KEEP_FREED_MEMORY
