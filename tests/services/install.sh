#!/bin/sh
# Installs what `make test-services` needs and this machine lacks. The tests start the services.
set -eu
cd "$(dirname "$0")/../.."
PATH="$PATH:/usr/sbin"

missing=""
for need in slurmctld:slurm-wlm munged:munge chromium:chromium openssl:openssl; do
    command -v "${need%:*}" >/dev/null || missing="$missing ${need#*:}"
done
if [ -n "$missing" ]; then
    [ "$(id -u)" = 0 ] && sudo="" || sudo=sudo
    $sudo apt-get update -qq
    $sudo env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -y --no-install-recommends $missing
fi

.venv/bin/python -c "import cryptography, dask_jobqueue, jsonschema, moto.server, playwright, s3fs" \
    2>/dev/null || .venv/bin/python -m pip install --quiet --editable ".[services]"

# Only its schema is wanted, so it stays off the import path.
[ -d .venv/share/dask-operator ] || .venv/bin/python -m pip install --quiet --no-deps \
    --target .venv/share/dask-operator dask-kubernetes==2026.3.0

# PDAL, to compare with on point clouds. Its tests are skipped without it.
if [ ! -x .venv/share/pdal/bin/pdal ]; then
    if conda=$(command -v micromamba || command -v mamba || command -v conda); then
        "$conda" create --yes --quiet --prefix "$PWD/.venv/share/pdal" \
            --override-channels --channel conda-forge "libpdal-core>=2.8"
    else
        echo "PDAL comes from conda-forge, which needs micromamba or conda. Skipping it." >&2
    fi
fi
