# Lights a standby for svc-1 of `forelight emulate`, and moves the traffic to it when asked:
#
#   eval "$(forelight terraform .)"
#   tofu init
#   tofu apply -var config=PATH/forelight.yaml
#   tofu apply -var config=PATH/forelight.yaml -var on_standby=true

terraform {
  required_providers {
    forelight = {
      source = "forelight.invalid/local/forelight"
    }
  }
}

variable "config" {
  description = "Forelight's config file."
  type        = string
}

variable "on_standby" {
  description = "Whether the standby carries the traffic."
  type        = bool
  default     = false
}

locals {
  working = ["XPDR-A/XPDR1-NETWORK1", "XPDR-B/XPDR1-NETWORK1"]
  standby = ["XPDR-A/XPDR1-NETWORK2", "XPDR-B/XPDR1-NETWORK2"]
}

provider "forelight" {
  config = var.config
}

module "svc_1" {
  source  = "./forelight-module"
  service = "svc-1"

  lightpath = {
    route = ["A-C", "B-C"]
    slots = [753, 760]
    ports = local.standby
  }

  selector = {
    members  = concat(local.working, local.standby)
    selected = var.on_standby ? local.standby : local.working
  }
}
