//! Tools that are requests to a plain HTTP API.

mod route;
mod schema;

use url::Url;

pub(crate) use route::Route;

use super::{Policy, Server, ToolView, Transport};
use crate::json::{Json, Object};
use crate::text::quote;

#[derive(Debug)]
pub struct ApiRequest {
    pub method: &'static str,
    pub url: Url,
    /// Sent as JSON.
    pub body: Option<Object>,
}

impl Policy {
    /// An API's tools by name, each with its MCP definition. Both lack the server's prefix.
    pub fn api_tools(&self, server: &Server) -> Vec<(String, Json)> {
        let own = self.tools.iter().filter(|(_, tool)| tool.server.as_ref() == Some(&server.name));
        let mut tools: Vec<(String, Json)> = own
            .filter_map(|(name, tool)| {
                let (route, args) =
                    (tool.route.as_ref()?, self.tool(Some(&server.name), name).args());
                let name = name.strip_prefix(&server.prefix)?;
                Some((name.into(), schema::definition(name, tool, route, args.as_deref())))
            })
            .collect();
        tools.sort_by(|(a, _), (b, _)| a.cmp(b));
        tools
    }

    /// The API that has a tool of this name.
    pub fn api_of(&self, tool: &str) -> Option<&Server> {
        let owner = self.tools.get(tool).filter(|tool| tool.route.is_some())?.server.as_ref()?;
        self.servers.iter().find(|server| server.name == *owner)
    }

    /// The request for the judged arguments of a tool, named as clients name it.
    pub fn api_request(&self, tool: &str, args: &Object) -> Result<ApiRequest, String> {
        let request = self.tool(None, tool).api_request(args);
        request.unwrap_or_else(|| Err(format!("{} is not a tool of an API", quote(tool))))
    }
}

impl ToolView<'_> {
    /// `None` for any other kind of tool.
    pub fn api_request(&self, args: &Object) -> Option<Result<ApiRequest, String>> {
        let Transport::Api(remote) = &self.server?.launch.transport else { return None };
        let route = self.entries.iter().find_map(|entry| entry.route.as_ref())?;
        Some(route.request(&remote.url, args, self.args().as_deref()))
    }
}
