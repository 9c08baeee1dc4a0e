package leastwise

default decision := "deny"

decision := "allow" if count(refused) == 0

refused contains effect if {
	some effect in input.effects
	not permitted(effect)
}

# A path could be a link's target, which the agent should not learn.
reason contains "only notes/ can be read" if {
	some effect in refused
	effect.verb == "read"
}

reason contains sprintf("%s %s is not allowed", [effect.verb, effect.target]) if {
	some effect in refused
	effect.verb != "read"
}

permitted(effect) if {
	effect.verb == "read"
	startswith(concat("", [effect.target, "/"]), concat("", [input.root, "/notes/"]))
}

permitted(effect) if {
	effect.verb == "run"
	effect.target in {"ls", "cat", "wc", "head", "tail", "grep"}
}

permitted(effect) if {
	effect.verb == "email"
	endswith(effect.target, "@internal.example.com")
}
