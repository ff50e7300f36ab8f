# From the top of the checkout: docker build -f deploy/Dockerfile -t smogcast:0.2.0.dev0 .
FROM python:3.14.8-slim-trixie AS base

FROM base AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/smogcast
RUN /opt/smogcast/bin/pip install --no-cache-dir --only-binary :all: -c constraints.txt ".[grids]"

FROM base
RUN useradd --uid 10001 --user-group --home-dir /data smogcast && install -d -o smogcast -g smogcast /data /data/inbox
COPY --from=build /opt/smogcast /opt/smogcast
ENV PATH=/opt/smogcast/bin:$PATH PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8750 8751
# The first start loads history and trains, and is unhealthy until its first forecast.
HEALTHCHECK --interval=1m --timeout=30s --start-period=1h \
    CMD ["python", "-c", "import urllib.request as web; web.build_opener(web.ProxyHandler({})).open('http://127.0.0.1:8750/health')"]
ENTRYPOINT ["smogcast"]
CMD ["run"]
