FROM python:3.11-slim

# "ray" alone gives a much smaller image, without torch and its CUDA libraries.
ARG EXTRAS=all
COPY . /opt/sstudy
RUN pip install --no-cache-dir --constraint /opt/sstudy/constraints.txt "/opt/sstudy[${EXTRAS}]" \
    && useradd --create-home --uid 1000 sstudy

USER sstudy
WORKDIR /study
ENTRYPOINT ["/opt/sstudy/docker/entrypoint"]
