"""Print the OpenAPI document of the page's routes, from which its scripts' types are generated."""

import json

from fastapi import FastAPI

from nearshot.web.page_routes import routes

if __name__ == "__main__":
    app = FastAPI()
    app.include_router(routes)
    print(json.dumps(app.openapi()))
