"""Builders of synthetic content in the format of Intercom's API."""


def create_raw_article(article_id, **extra_fields):
    """Return a published article as Intercom's API sends it, with `extra_fields` added or replaced."""
    return {
        "type": "article",
        "id": str(article_id),
        "title": f"Article {article_id}",
        "body": f"<p>Text {article_id}.</p>",
        "state": "published",
        **extra_fields,
    }


def populate_content(intercom):
    """Give the fake `intercom` content of every kind, including items that Fin cannot use.

    Audiences, articles, snippets and external pages each have three usable items, so their lists span several
    pages.
    """
    indexes = range(3)
    plan_predicate = {
        "attribute": "custom_attributes.plan",
        "type": "string",
        "comparison": "eq",
        "value": "pro",
    }
    intercom.lists |= {
        "audiences": [
            {"type": "audience", "id": str(i), "name": f"Audience {i}", "predicates": [plan_predicate]}
            for i in indexes
        ],
        "brands": [{"type": "brand", "id": "1", "name": "Lumen"}],
        "articles": [
            create_raw_article(0, audience_ids=[2]),
            create_raw_article(1),
            create_raw_article(2),
            create_raw_article(3, state="draft"),
            create_raw_article(4, ai_chatbot_availability=False),
        ],
        "internal_articles": [
            {"id": str(i), "title": f"Internal {i}", "body": "<p>Inside.</p>"} for i in indexes
        ],
        "content_snippets": [
            {"id": str(i), "title": f"Snippet {i}", "json_blocks": [{"type": "paragraph", "text": "Short."}]}
            for i in indexes
        ],
        "ai/external_pages": [
            {
                "type": "external_page",
                "id": str(i),
                "title": f"Page {i}",
                "html": "<p>Outside.</p>",
                "url": "https://shop.example",
                "ai_agent_availability": i < 3,
                "ai_copilot_availability": True,
            }
            | {
                "locale": "en",
                "source_id": 1,
                "external_id": str(i),
                "created_at": 1,
                "updated_at": 1,
                "last_ingested_at": 1,
            }
            for i in range(4)
        ],
        "data_connectors": [
            {
                "id": "1",
                "name": "get_order",
                "state": "live",
                "response_fields": [{"path": "status", "example_value": "shipped"}],
            },
            {"id": "2", "name": "unfinished", "state": "draft"},
        ],
    }
