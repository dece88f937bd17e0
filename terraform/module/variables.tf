variable "service" {
  description = "The service's name in Forelight's config."
  type        = string
}

variable "lightpath" {
  description = "A lightpath between two of the service's line ports."
  default     = null
  type = object({
    name   = optional(string)
    route  = list(string)
    slots  = list(number)
    ports  = list(string)
    staged = optional(bool, false)
    settle = optional(bool, true)
  })
}

variable "selector" {
  description = "The line ports that the selectors may choose from, and those to select. What is left out stays as it is."
  default     = null
  type = object({
    members  = optional(set(string))
    selected = optional(list(string))
  })
}

variable "reason" {
  description = "Any text. A new text applies the resources again."
  type        = string
  default     = null
}
