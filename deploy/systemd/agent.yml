# Settings of saccade-agent. Each of its flags is a key here; see `man saccade-agent`.
# After a change: systemctl reload saccade-agent

collector: http://127.0.0.1:7470

# For a collector on another host:
#collector: https://profiles.example.com:7470
#token-file: ingest.token
#ca-file: ca.pem

#label:
#  env: production
