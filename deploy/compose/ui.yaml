# The image's own settings cannot keep the UI to loopback.
host: 127.0.0.1
port: 8233
temporalGrpcAddress: 127.0.0.1:7233
enableUi: true
defaultNamespace: default
