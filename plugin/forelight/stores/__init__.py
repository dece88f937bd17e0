"""Where records live. One module for each store, behind the protocol in `restoration.store`."""
