# The catalog's image. Build it from this folder: docker build --file catalog.Containerfile .
FROM quay.io/operator-framework/opm:v1.73.0
LABEL operators.operatorframework.io.index.configs.v1=/configs
COPY catalog /configs
# This also validates the catalog.
RUN ["/bin/opm", "serve", "/configs", "--cache-dir=/tmp/cache", "--cache-only"]
ENTRYPOINT ["/bin/opm"]
CMD ["serve", "/configs", "--cache-dir=/tmp/cache"]
