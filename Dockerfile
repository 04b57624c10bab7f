# docker build -t trestle --build-arg VERSION="$(packaging/version.sh)" .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -o /out/trestle \
      -ldflags "-s -w -X github.com/trestle-mq/trestle/internal/version.stamped=$VERSION" ./cmd/trestle \
    && mkdir /out/data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/trestle /usr/bin/trestle
COPY --from=build --chown=65532:65532 /out/data /var/lib/trestle
COPY packaging/container.toml /etc/trestle/trestle.toml
COPY LICENSE /usr/share/doc/trestle/copyright
ENV PATH=/usr/bin TRESTLE_CONFIG=/etc/trestle/trestle.toml
USER 65532:65532
VOLUME /var/lib/trestle
EXPOSE 1883 8161 61613 61614 61616
ENTRYPOINT ["trestle"]
CMD ["serve"]
