# docs/guides/containers.md says how to run this image.
FROM python:3.11-slim

# Numba's cache is keyed on the CPU. With one baseline for the build and every run, no start compiles.
# Any x86-64 server since 2011 has this one. On Arm, build with --build-arg CPU=generic.
ARG CPU=x86-64-v2
ENV NUMBA_CPU_NAME=$CPU NUMBA_CPU_FEATURES="" NUMBA_CACHE_DIR=/opt/sapflow/compiled

COPY . /opt/sapflow/source
RUN pip install --no-cache-dir "/opt/sapflow/source[kafka]" \
    && python /opt/sapflow/source/docker/compile.py \
    && chmod -R a+rX /opt/sapflow \
    && useradd --create-home --uid 1000 sapflow \
    && install --directory --owner sapflow --mode 700 /state

USER sapflow
VOLUME /state
EXPOSE 8765
ENTRYPOINT ["sapflow"]
CMD ["serve", "--state", "/state", "--http", "0.0.0.0:8765"]
