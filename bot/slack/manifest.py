"""The Slack app's manifest."""

from typing import Any

SHORTCUT_CALLBACK_ID = "add_fin_reply"
REQUIRED_SCOPES = (
    "app_mentions:read",
    "channels:history",
    "channels:read",
    "chat:write",
    "commands",
    "groups:history",
    "groups:read",
    "im:history",
    "usergroups:read",
    "users:read",
    "users:read.email",
)
GROUP_DM_SCOPES = ("mpim:history", "mpim:read")
SCOPES = tuple(sorted(REQUIRED_SCOPES + GROUP_DM_SCOPES))


def build_manifest(public_url: str | None) -> dict[str, Any]:
    """Return the app manifest for HTTP delivery to `public_url`, or for Socket Mode if it is None."""
    request_url = f"{public_url}/slack/events"
    bot_events = [
        "app_home_opened",
        "app_mention",
        "channel_id_changed",
        "channel_shared",
        "message.channels",
        "message.groups",
        "message.im",
        "message.mpim",
    ]
    return {
        "_metadata": {"major_version": 1},
        "display_information": {
            "name": "Operator",
            "description": "Turns Fin's bad answers into tests, and runs them.",
        },
        "features": {
            "bot_user": {"display_name": "operator", "always_online": True},
            "app_home": {
                "home_tab_enabled": True,
                "messages_tab_enabled": True,
                "messages_tab_read_only_enabled": False,
            },
            "shortcuts": [
                {
                    "name": "Add Fin reply to Eval",
                    "type": "message",
                    "callback_id": SHORTCUT_CALLBACK_ID,
                    "description": "Make a replay from the conversation that this message links to",
                }
            ],
        },
        "oauth_config": {"scopes": {"bot": list(SCOPES)}},
        "settings": {
            "event_subscriptions": {
                "bot_events": bot_events,
                **({"request_url": request_url} if public_url else {}),
            },
            "interactivity": {
                "is_enabled": True,
                **(
                    {"request_url": request_url, "message_menu_options_url": request_url}
                    if public_url
                    else {}
                ),
            },
            "socket_mode_enabled": public_url is None,
            "org_deploy_enabled": False,
            "token_rotation_enabled": False,
        },
    }
