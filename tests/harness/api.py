"""A client for the `/api/v1` endpoints."""

ALL_SCOPES = ("read", "propose", "run", "publish")


async def create_api_client(harness, *scopes):
    """Create a token with `scopes`, and return a coroutine function that calls the API with it.

    The function takes a method, a path under `/api/v1`, a JSON body and headers. It returns the status code
    and the parsed response.
    """
    token = await harness.create_token(*scopes)

    async def call_api(method, path, body=None, **headers):
        async with harness.http.request(
            method,
            f"{harness.url}/api/v1{path}",
            json=body,
            headers={"Authorization": f"Bearer {token}", **headers},
        ) as response:
            return response.status, await response.json()

    return call_api
