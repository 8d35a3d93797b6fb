# From the root of the checkout: docker build -f deploy/Dockerfile -t raypipe:0.8.0 .
FROM python:3.14.8-slim-bookworm

COPY pyproject.toml constraints.txt README.md LICENSE /source/
COPY actors /source/actors
COPY raypipe /source/raypipe
COPY schemas /source/schemas
RUN pip install --no-cache-dir --constraint /source/constraints.txt '/source[cluster]' && rm -r /source

# Ray's head asks cloud metadata addresses where it runs, unless it finds this file in its home.
RUN useradd --uid 1000 --create-home raypipe && echo '{}' > /home/raypipe/ray_bootstrap_config.yaml

# Each node compiles the kernels for its own processor before its first image, and keeps them here.
RUN install -d -m 1777 /kernels
ENV NUMBA_CACHE_DIR=/kernels

# Ray sends one report even when its usage statistics are off, unless it has no address for it.
ENV RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=none
# No history of calls is kept. Each actor computes on one thread, and reuses one image's memory for the next.
ENV RAY_task_events_report_interval_ms=0 OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 NUMBA_NUM_THREADS=1
ENV MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=536870912 RAY_free_objects_period_milliseconds=0

USER 1000
WORKDIR /home/raypipe
ENTRYPOINT ["raypipe"]
CMD ["--help"]
