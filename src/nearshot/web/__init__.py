"""The two HTTP servers: the page of `nearshot label`, and the service of `nearshot serve`.

Their routes only parse a request, call a workflow and build the response.
"""
