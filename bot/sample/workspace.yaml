# Lumen is an invented lamp shop. Its article on returns is out of date on purpose.
evals:
  - name: Returns
    description: Sending a lamp back.
  - name: Delivery
    description: Shipping costs and where an order is.
    simulations:
      - title: Free shipping
        first_message: How much is shipping?
        checks:
          - reply: Says that shipping is free over $80
      - title: Wants a person
        first_message: I would rather talk to a person, please.
        handoff: team

articles:
  - title: Returning a lamp
    body: You can return a lamp within 30 days of delivery.
  - title: Shipping costs
    body: Shipping costs $6, and is free on orders over $80. Parcels take 3 to 5 business days.
  - title: Choosing bulbs
    body: All our shades take E27 bulbs of up to 40 watts. Bulbs are sold separately.

guidance:
  - title: Be brief
    text: Answer in one sentence.
