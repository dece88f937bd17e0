terraform {
  required_version = ">= 1.6"

  required_providers {
    forelight = {
      # No registry can have this name. The provider comes with the Python package.
      source = "forelight.invalid/local/forelight"
    }
  }
}

resource "forelight_lightpath" "this" {
  count = var.lightpath == null ? 0 : 1

  service = var.service
  name    = var.lightpath.name
  route   = var.lightpath.route
  slots   = var.lightpath.slots
  ports   = var.lightpath.ports
  staged  = var.lightpath.staged
  settle  = var.lightpath.settle
  reason  = var.reason
}

resource "forelight_selector" "this" {
  count = var.selector == null ? 0 : 1

  service  = var.service
  members  = var.selector.members
  selected = var.selector.selected
  reason   = var.reason

  depends_on = [forelight_lightpath.this]
}
