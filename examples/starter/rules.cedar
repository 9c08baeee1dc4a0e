// Each effect of a call must be permitted.

permit (principal, action, resource is Read)
when { resource.relative == "notes" || resource.relative like "notes/*" };

permit (principal, action, resource is Run)
when { ["ls", "cat", "wc", "head", "tail", "grep"].contains(resource.target) };

permit (principal, action, resource is Email)
when { resource.target like "*@internal.example.com" };
