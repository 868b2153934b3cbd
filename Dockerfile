# Debian, since Temporal's native module needs glibc.
FROM node:24-slim AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY tsconfig*.json ./
COPY scripts scripts
COPY src src
COPY simulator simulator
# Temporal's package holds its native module for five platforms, and that module's source.
RUN npm run build && npm prune --omit=dev \
  && cd node_modules/@temporalio/core-bridge && rm -r sdk-core \
  && find releases -mindepth 1 -maxdepth 1 ! -name "$(uname -m)-unknown-linux-gnu" -exec rm -r {} +

FROM node:24-slim
# Temporal's native module trusts the system's roots, and the slim image has none. The others unpack images.
RUN apt-get update \
  && apt-get install -y --no-install-recommends ca-certificates xz-utils zstd bzip2 \
  && rm -rf /var/lib/apt/lists/* \
  && install -d -o 1000 -g 1000 /var/lib/slipway \
  && ln -s /app/dist/cli/main.js /usr/local/bin/slipway
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
COPY LICENSE ./
COPY deploy/autoscaler.proto deploy/
COPY deploy/completion deploy/completion
COPY deploy/node deploy/node
COPY examples examples
ENV NODE_ENV=production MALLOC_ARENA_MAX=1 SLIPWAY_HOME=/var/lib/slipway
# By number, so that Kubernetes can verify runAsNonRoot.
USER 1000:1000
ENTRYPOINT ["slipway"]
CMD ["worker"]
