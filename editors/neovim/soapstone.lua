-- Soapstone's language server, for Neovim 0.12. Copy this file to ~/.config/nvim/plugin/.

--- Runs a scenario in a terminal below the file. The server itself runs nothing.
---@param command { arguments: { project: string, scenario: string }[] }
local function run_scenario(command)
  local wanted = command.arguments[1]
  vim.cmd.update()
  vim.cmd("botright new")
  vim.fn.jobstart({ "soapstone", "run", wanted.project, "--only=" .. wanted.scenario }, { term = true })
end

vim.lsp.config("soapstone", {
  cmd = { "soapstone", "lsp" },
  filetypes = { "yaml", "csv", "xml", "xsd" },
  root_markers = { "soapstone.yaml", "soapstone.yml", ".git" },
  workspace_required = true,
  commands = { ["soapstone.runScenario"] = run_scenario },
  on_attach = function(client, buffer)
    vim.lsp.completion.enable(true, client.id, buffer)
    vim.lsp.codelens.enable(true, { bufnr = buffer })
  end,
})
vim.lsp.enable("soapstone")
