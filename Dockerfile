# See "Containers" in docs/deploy.md.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
# Go fetches the release that go.mod asks for, if the image's is older.
ENV GOTOOLCHAIN=auto
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION
RUN GOARCH=$TARGETARCH make build VERSION=$VERSION
RUN install -D bin/holdfast /image/usr/bin/holdfast && \
    install -D -m 0644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt && \
    install -d /image/etc/holdfast /image/var/lib /empty && \
    echo 'holdfast:x:65532:65532::/var/lib/holdfast:/sbin/nologin' >/image/etc/passwd && \
    echo 'holdfast:x:65532:' >/image/etc/group

FROM scratch
COPY --from=build /image /
COPY --from=build --chown=65532:65532 /empty /var/lib/holdfast
COPY --from=build --chown=65532:65532 /empty /tmp
USER 65532:65532
WORKDIR /var/lib/holdfast
ENV HOLDFAST_CONFIG=/etc/holdfast/holdfast.yaml
VOLUME /var/lib/holdfast
ENTRYPOINT ["/usr/bin/holdfast"]
CMD ["--help"]
