# Laid over the config that the emulator writes.
store: kubernetes
driver: terraform
database: /var/lib/forelight/forelight.db
history: {file: /var/lib/forelight/forelight.history}
web: {host: 0.0.0.0, port: 8080, tls: self-signed, tokens: /etc/forelight/tokens/tokens.yaml}
