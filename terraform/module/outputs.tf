output "lightpath" {
  description = "The name in the description of each interface of the lightpath."
  value       = one(forelight_lightpath.this[*].name)
}
