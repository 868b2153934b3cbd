# PostgreSQL's id columns hold no more.
limit.maxIDLength:
  - value: 255

# No call home.
frontend.enableServerVersionCheck:
  - value: false

# An activity goes straight back to the worker that scheduled it, and tasks are picked up without delay.
system.enableActivityEagerExecution:
  - value: true
history.transferProcessorMaxPollRPS:
  - value: 1000

# `slipway get`, the progress of `slipway apply`, the metrics and the UI all read visibility. The default is 10.
frontend.namespaceRPS.visibility:
  - value: 100

# Nothing here uses the HTTP API, which would take a request from any web page. No page can have this Host.
frontend.httpAllowedHosts:
  - value: [closed.invalid]
