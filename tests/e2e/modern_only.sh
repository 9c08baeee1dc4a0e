#!/bin/sh
# Makes a server of both eras look like a modern one: refuses `initialize`, then becomes the server.
read -r _
echo '{"jsonrpc":"2.0","id":1,"error":{"code":-32601,"message":"Method not found"}}'
exec "$@"
