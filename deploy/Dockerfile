# From the repository's root: docker build -f deploy/Dockerfile -t online:0.1.0 .
FROM python:3.12-slim

RUN --mount=target=/source \
    pip install --no-cache-dir --constraint /source/requirements.lock "/source[kafka]" \
    && useradd --uid 10001 online \
    && install -d -o online /var/lib/online

# Compiled code suits one processor, so it is made at the first start and kept beside the state.
ENV ONLINE_HOST=0.0.0.0 ONLINE_STATE=/var/lib/online/state NUMBA_CACHE_DIR=/var/lib/online/compiled
USER 10001
VOLUME /var/lib/online
EXPOSE 8000
HEALTHCHECK --start-period=2m \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]

# It refuses to start without ONLINE_TOKEN.
ENTRYPOINT ["online"]
CMD ["serve"]
