# From the project's root: docker build -f deploy/Dockerfile -t localhost/davit:0.1.0 .
# hack/image makes the same image without Docker.
ARG BUILDER=debian:12-slim
FROM ${BUILDER} AS build
COPY . /src
RUN /src/hack/image-root /image

FROM scratch
COPY --from=build /image /
ENV PATH=/usr/local/bin
USER 65532:65532
CMD ["davit-manager"]
