package leastwise

tools := {
	"read_ticket": {"scope": "tickets:read", "profiles": {"triage", "customer_reply", "triage_admin"}},
	"add_note": {"scope": "tickets:write", "profiles": {"triage", "triage_admin"}},
	"email_customer": {"scope": "messages:send", "profiles": {"customer_reply"}},
	"delete_ticket": {"scope": "tickets:admin", "profiles": {"triage_admin"}},
}

confirm := {"email_customer": "it writes to a customer", "delete_ticket": "it cannot be undone"}

tool := tools[input.tool]

in_profile if input.profile in tool.profiles

has_scope if tool.scope in input.principal.scopes

decision := "deny" if {
	not in_profile
} else := "deny" if {
	not has_scope
} else := "ask" if {
	confirm[input.tool]
} else := "allow"

reason := sprintf("it is not in the profile '%s'", [input.profile]) if {
	not in_profile
} else := sprintf("it needs the scope '%s'", [tool.scope]) if {
	not has_scope
} else := confirm[input.tool]
