"""Faculty decisions and the page that collects them."""
