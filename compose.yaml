services:
  bot:
    build: .
    # deploy/container-run.sh keeps a set-up error from becoming a restart loop.
    restart: unless-stopped
    init: true
    stop_grace_period: 60s
    environment:
      DISCORD_TOKEN: ${DISCORD_TOKEN:-}
      # Without a value, a variable that is unset on the host stays unset in the container.
      MARKOV_DB_KEY:
      MARKOV_BACKUP_KEY:
    volumes:
      - data:/data
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    logging:
      driver: local

volumes:
  data:
