release: evaldesk migrate --require-database-url
web: EVALDESK_HOST=${EVALDESK_HOST:-0.0.0.0} evaldesk serve --no-worker --require-database-url
worker: evaldesk work --require-database-url
