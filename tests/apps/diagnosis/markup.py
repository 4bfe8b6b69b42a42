MARKUP = '<b id="injected">"A" & B'
"""Text that creates the element `#injected` if it is parsed as HTML."""
