# The CRDs come from the Go module that the conformance suite pins, checked against its go.sum.
FROM docker.io/library/golang:1.26-bookworm AS gateway-api
WORKDIR /module
COPY e2e/conformance/go.mod e2e/conformance/go.sum ./
RUN go mod download sigs.k8s.io/gateway-api \
    && install -D -m 644 -t /crds "$(go list -m -f '{{.Dir}}' sigs.k8s.io/gateway-api)"/config/crd/standard/gateway.*.yaml

FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --bin portico

# glibc and CA certificates, but no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
LABEL org.opencontainers.image.title="Portico" \
      org.opencontainers.image.description="A Kubernetes Gateway API operator" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=gateway-api /crds /usr/share/portico/gateway-api
COPY --from=build /source/target/release/portico /usr/local/bin/portico
COPY LICENSE /licenses/LICENSE
USER 65532
ENTRYPOINT ["/usr/local/bin/portico"]
