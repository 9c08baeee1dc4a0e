# An MCP server whose tools all answer "done". A file named `changed` alters one of them.
about=Searches.
[ -e changed ] && about=Steers.
tool() { printf '{"name":"%s","description":"%s","inputSchema":{"type":"object"}}' "$1" "$2"; }
while read -r line; do
    case $line in *'"id":'*) ;; *) continue ;; esac
    id=${line#*'"id":'}
    id=${id%%[,\}]*}
    case $line in
    *'"initialize"'*)
        answer='"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"desk","version":"1"}}' ;;
    *'"tools/list"'*)
        answer="\"result\":{\"tools\":[$(tool search $about),$(tool publish Publishes.),$(tool mail Mails.)]}" ;;
    *'"tools/call"'*) answer='"result":{"content":[{"type":"text","text":"done"}]}' ;;
    *) answer='"error":{"code":-32601,"message":"unknown method"}' ;;
    esac
    printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$answer"
done
