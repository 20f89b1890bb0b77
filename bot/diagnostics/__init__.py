"""`evaldesk doctor`: tests each setting and credential by making the requests that the product makes."""
