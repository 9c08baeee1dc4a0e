permit (principal, action == Action::"read_ticket", resource)
when { principal.scopes.contains("tickets:read") };

permit (principal, action == Action::"add_note", resource)
when {
  principal.scopes.contains("tickets:write") &&
  ["triage", "triage_admin"].contains(context.profile)
};

@ask("it writes to a customer")
permit (principal, action == Action::"email_customer", resource)
when { principal.scopes.contains("messages:send") && context.profile == "customer_reply" };

@ask("it cannot be undone")
permit (principal, action == Action::"delete_ticket", resource)
when { principal.scopes.contains("tickets:admin") && context.profile == "triage_admin" };
