"""The labelling page and the service: parse a request, call a workflow, answer."""
