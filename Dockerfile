FROM python:3.11-slim AS build
COPY . /source
# Add [onnx] for bundles that hold an ONNX model: --build-arg EXTRAS='[onnx]'
ARG EXTRAS=""
RUN python -m venv --without-pip /venv \
 && python -m pip --python /venv/bin/python install --no-cache-dir "/source$EXTRAS"

# Code compiled for the builder's own processor would be compiled again on any other.
ENV PATH=/venv/bin:$PATH NUMBA_CACHE_DIR=/app/cache NUMBA_CPU_NAME=generic
WORKDIR /app
# A short run fills the cache of compiled code.
RUN cp /source/deploy/configs/*.toml . \
 && cp /source/workflows/demo.bundle policy.bundle \
 && tapewise tape synth tape --trades 200000 --seed 2 --signal 0.3 \
 && tapewise run --tape tape --policy policy.bundle \
 && mkdir state

FROM python:3.11-slim
RUN useradd --uid 10001 --no-create-home --home-dir /app --shell /usr/sbin/nologin tapewise
COPY --from=build /venv /venv
COPY --from=build --chown=10001:10001 /app /app
ENV PATH=/venv/bin:$PATH NUMBA_CACHE_DIR=/app/cache NUMBA_CPU_NAME=generic
ENV TAPEWISE_HOST=0.0.0.0 TAPEWISE_PORT=8710 TAPEWISE_STATE=/app/state
USER 10001:10001
WORKDIR /app
VOLUME /app/state
EXPOSE 8710
# Not /readyz: a restart cures neither a quiet market nor an exchange that is down.
HEALTHCHECK --interval=15s --timeout=10s --start-period=60s \
    CMD ["python", "-c", "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.environ['TAPEWISE_PORT'])); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["tapewise"]
CMD ["run", "replay.toml"]
