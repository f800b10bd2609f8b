# From the top of the checkout:  docker build -f deploy/kubernetes/Dockerfile -t outsift:0.2.0 .
FROM python:3.12-slim

COPY pyproject.toml README.md LICENSE /src/
COPY pipeline /src/pipeline
COPY workers /src/workers
COPY storage /src/storage
RUN pip install --no-cache-dir "/src[s3]" && useradd --create-home --uid 1000 outsift

USER 1000
WORKDIR /home/outsift
# Each pod compiles its kernels into ~/.cache/outsift. A volume there spares later pods the wait.
CMD ["outsift", "--help"]
