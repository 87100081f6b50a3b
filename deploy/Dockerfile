# One image holds every service, the client and the example bank.
ARG BUILD_IMAGE=rust:1.95-slim-bookworm
ARG RUNTIME_IMAGE=gcr.io/distroless/cc-debian12

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked && mkdir -p /empty

FROM ${RUNTIME_IMAGE}
COPY --from=build /src/target/release/soapstone /usr/local/bin/soapstone
COPY --from=build /src/examples/bank /usr/share/soapstone/bank
# A new volume takes its owner from the folder that it is mounted on.
COPY --from=build --chown=10001:10001 /empty /data
COPY --from=build --chown=10001:10001 /empty /keys
COPY --from=build --chown=10001:10001 /empty /tenant
USER 10001:10001
WORKDIR /data
ENV SOAPSTONE_STATE=/data
EXPOSE 8700
ENTRYPOINT ["/usr/local/bin/soapstone"]
CMD ["serve"]
