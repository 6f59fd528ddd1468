FROM python:3.14-slim AS build
COPY . /src
RUN python -m venv /opt/markov-bot \
    && /opt/markov-bot/bin/pip install --no-cache-dir --constraint /src/constraints.txt "/src[encryption]"

FROM python:3.14-slim
COPY --from=build /opt/markov-bot /opt/markov-bot
COPY deploy/container-run.sh /opt/markov-bot/bin/
RUN useradd --uid 10001 --no-create-home --home-dir /data markov-bot \
    && install -d -o markov-bot -m 700 /data
# The database and the config file are both in /data/markov-bot.
ENV PATH=/opt/markov-bot/bin:$PATH XDG_DATA_HOME=/data XDG_CONFIG_HOME=/data
USER 10001
WORKDIR /data
VOLUME /data
CMD ["sh", "/opt/markov-bot/bin/container-run.sh"]
