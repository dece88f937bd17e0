# From the repository's root: docker build -f deploy/Dockerfile -t forelight:0.1.0 .
FROM python:3.12-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/forelight && /opt/forelight/bin/pip install --no-cache-dir .
# The OpenTofu that the tests run, fetched outside the environment that ships.
RUN python -m venv /opt/tools && /opt/tools/bin/pip install --no-cache-dir py-rattler \
    && PYTHONPATH=plugin /opt/tools/bin/python -m forelight.studies.cluster_tools

FROM python:3.12-slim
COPY --from=build /opt/forelight /opt/forelight
COPY --from=build /opt/tools/cluster-tools/bin/tofu /usr/local/bin/tofu
RUN useradd --uid 10001 --home-dir /var/lib/forelight --create-home forelight
ENV PATH=/opt/forelight/bin:$PATH PYTHONUNBUFFERED=1
USER 10001
WORKDIR /var/lib/forelight
EXPOSE 8080
ENTRYPOINT ["forelight"]
CMD ["run", "--json"]
