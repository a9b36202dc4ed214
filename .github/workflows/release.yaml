# For a tag vVERSION, publishes images, the chart, the OLM bundle and its catalog on ghcr.io, and a GitHub release with
# the program and the manifests.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  check:
    runs-on: ubuntu-24.04
    outputs:
      image: ${{ steps.names.outputs.image }}
      version: ${{ steps.names.outputs.version }}
    steps:
      - uses: actions/checkout@v4
      - id: names
        name: Check that the tag is the chart's version
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -qxF "version: $version" charts/portico/Chart.yaml
          printf 'version=%s\nimage=ghcr.io/%s\n' "$version" "${GITHUB_REPOSITORY,,}" >>"$GITHUB_OUTPUT"
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup default 1.95
      - run: make test bundle-check

  image:
    needs: check
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      IMAGE: ${{ needs.check.outputs.image }}:${{ needs.check.outputs.version }}-${{ matrix.arch }}
      ARCH: ${{ matrix.arch }}
      TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - run: make image ENGINE=docker IMAGE="$IMAGE"
      - run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN" && docker push "$IMAGE"
      - name: Take the program from the image
        run: |
          docker cp "$(docker create "$IMAGE"):/usr/local/bin/portico" portico
          ./portico --version
          tar -czf "portico-linux-$ARCH.tar.gz" portico LICENSE
      - uses: actions/upload-artifact@v4
        with: {name: "linux-${{ matrix.arch }}", path: "*.tar.gz"}

  macos:
    needs: check
    runs-on: macos-15
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && cargo +1.95 build --locked --release --bin portico
      - run: cp target/release/portico . && ./portico --version && tar -czf portico-darwin-arm64.tar.gz portico LICENSE
      - uses: actions/upload-artifact@v4
        with: {name: darwin-arm64, path: "*.tar.gz"}

  publish:
    needs: [check, image, macos]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      REPOSITORY: ${{ needs.check.outputs.image }}
      VERSION: ${{ needs.check.outputs.version }}
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: {path: dist, merge-multiple: true}
      - run: make tools && echo "$PWD/.tools/bin" >>"$GITHUB_PATH"
      - run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
      - run: helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
      - name: Generate the packages with both images pinned by digest
        run: |
          pinned() { echo "$1@$(docker buildx imagetools inspect "$1" --format '{{json .Manifest}}' | jq -er .digest)"; }
          docker buildx imagetools create --tag "$REPOSITORY:$VERSION" "$REPOSITORY:$VERSION"-{amd64,arm64}
          tar -xzf dist/portico-linux-amd64.tar.gz portico
          PORTICO_IMAGE=$(pinned "$REPOSITORY:$VERSION")
          PORTICO_ENVOY_IMAGE=$(pinned "$(sed -n 's/^envoyImage: //p' charts/portico/values.yaml)")
          export PORTICO_IMAGE PORTICO_ENVOY_IMAGE
          ./portico manifests >dist/portico.yaml
          ./portico manifests --write-packages .
          make bundle-check

          # The catalog names the bundle by a digest that exists only once the bundle is pushed.
          docker build --push --file bundle/Containerfile --tag "$REPOSITORY-bundle:v$VERSION" bundle
          ./portico manifests --write-packages . --bundle-image "$(pinned "$REPOSITORY-bundle:v$VERSION")"
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - name: Publish the catalog, the chart and the release
        run: |
          docker buildx build --push --platform linux/amd64,linux/arm64 --file bundle/catalog.Containerfile \
            --tag "$REPOSITORY-catalog:v$VERSION" --tag "$REPOSITORY-catalog:latest" bundle
          helm package charts/portico --destination dist
          helm push "dist/portico-$VERSION.tgz" "oci://${REPOSITORY%/*}/charts"
          tar -czf dist/portico-bundle.tar.gz bundle
          sums=$(cd dist && sha256sum -- *)
          echo "$sums" >dist/SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
