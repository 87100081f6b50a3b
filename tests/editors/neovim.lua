-- Acts as a user in the open file, and writes what Neovim then holds to seen.json.

--- Waits, while Neovim goes on reading keys.
---@param what string
---@param holds fun(): boolean
local function await(what, holds)
  local thread = coroutine.running()
  for _ = 1, 3000 do
    if holds() then
      return
    end
    vim.defer_fn(function()
      coroutine.resume(thread)
    end, 20)
    coroutine.yield()
  end
  error("there was no " .. what)
end

---@return table
local function act()
  local seen = {}
  vim.o.completeopt = "menuone"
  await("diagnostic", function()
    return #vim.diagnostic.get(0) > 0
  end)
  seen.diagnostic = vim.diagnostic.get(0)[1]

  vim.api.nvim_win_set_cursor(0, { seen.diagnostic.lnum + 1, seen.diagnostic.col })
  vim.api.nvim_input("cw<C-x><C-o>")
  await("completion", function()
    return vim.fn.pumvisible() == 1
  end)
  seen.offered = vim.tbl_map(function(item)
    return item.abbr
  end, vim.fn.complete_info({ "items" }).items)
  vim.api.nvim_input("<C-y><Esc>")
  await("end of the diagnostic", function()
    return vim.fn.mode() == "n" and #vim.diagnostic.get(0) == 0
  end)
  seen.line = vim.api.nvim_get_current_line()

  await("lens", function()
    return #vim.lsp.codelens.get({ bufnr = 0 }) > 0
  end)
  vim.fn.search("^  ask it:")
  vim.api.nvim_input("grx")
  await("terminal", function()
    return vim.bo.buftype == "terminal"
  end)
  seen.exit = vim.fn.jobwait({ vim.bo.channel })[1]
  return seen
end

coroutine.wrap(function()
  local is_done, seen = pcall(act)
  vim.fn.writefile({ vim.json.encode(is_done and seen or { error = seen }) }, "seen.json")
  vim.cmd("qall!")
end)()
